"""Calling AWS. Plain botocore and a client made at first use keep cold starts short."""

import threading
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.loaders import JSONFileLoader, Loader, instance_cache
from pydantic_core import from_json

from sayso.core.errors import Unavailable

_making_a_client = threading.Lock()


class _QuickFiles(JSONFileLoader):
    def _load_file(self, full_path: str, open_method: Callable[..., Any]) -> Any:
        """botocore's own makes an `OrderedDict` of every object in 2 MB of JSON, in over twice the time."""
        if not Path(full_path).is_file():
            return None
        with open_method(full_path, "rb") as file:
            return from_json(file.read())


class _QuickLoader(Loader):
    @instance_cache
    def list_available_services(self, type_name: str) -> list[str]:
        """botocore's own looks inside some 400 folders, twice, only to check the spelling of one name."""
        return [path.name for path in Path(self.BUILTIN_DATA_PATH).iterdir()]


@cache
def _session() -> botocore.session.Session:
    session = botocore.session.get_session()
    session.register_component("data_loader", _QuickLoader(file_loader=_QuickFiles()))
    return session


class AwsError(Unavailable):
    """Even a refusal, since rights and resources may be mended while the work waits in the table."""

    def __init__(self, operation: str, name: str, response: Any = None) -> None:
        super().__init__(f"{operation} failed: {name}")
        self.name = name
        self.response = response


class Service:
    def __init__(self, name: str, *, region: str | None = None, attempts: int = 3) -> None:
        self._name = name
        self._config = Config(
            region_name=region,
            connect_timeout=2,
            read_timeout=10,
            retries={"mode": "standard", "total_max_attempts": attempts},
        )
        self._client: Any = None

    @property
    def client(self) -> Any:
        with _making_a_client:
            if self._client is None:
                self._client = _session().create_client(self._name, config=self._config)
        return self._client

    def call(self, operation: str, **parameters: Any) -> Any:
        try:
            return getattr(self.client, operation)(**parameters)
        except ClientError as error:
            raise AwsError(
                f"{self._name} {operation}", error.response["Error"]["Code"], error.response
            ) from error
        except BotoCoreError as error:
            raise AwsError(f"{self._name} {operation}", type(error).__name__) from error

    def pages(self, operation: str, field: str, **parameters: Any) -> Iterator[Any]:
        """The entries of `field`, for operations that page by `NextToken`."""
        while True:
            page = self.call(operation, **parameters)
            yield from page[field]
            if not page.get("NextToken"):
                return
            parameters["NextToken"] = page["NextToken"]
