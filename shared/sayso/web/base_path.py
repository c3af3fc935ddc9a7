"""Under a custom domain, API Gateway leaves the mapping's base path in front of an event's path."""

from collections.abc import Mapping
from typing import Any

from aws_lambda_powertools.event_handler import APIGatewayRestResolver

from sayso.core.record import Json


def without_base_path(event: Mapping[str, Any]) -> Json:
    """`resource` is the route that matched, so its depth says how much of the path is ours."""
    depth, parts = (event.get("resource") or "").count("/"), event["path"].rstrip("/").split("/")[1:]
    return {**event, "path": "/" + "/".join(parts[-depth:])}


class Resolver(APIGatewayRestResolver):
    def resolve(self, event: Mapping[str, Any], context: Any) -> Json:
        return super().resolve(without_base_path(event), context)
