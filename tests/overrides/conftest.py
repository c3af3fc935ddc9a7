import pytest

from sayso.project.editor import Editor


class Desk:
    """An admin who always edits the latest version."""

    def __init__(self, harness):
        self.harness = harness

    @property
    def editor(self):
        return Editor(self.harness.runtime, self.harness.caller, self.harness.runtime.catalog.names()[0])

    def save(self, texts):
        editor = self.editor
        editor.save(editor.version.number, "A change", texts)


@pytest.fixture
def desk_at():
    return Desk


@pytest.fixture
def desk(bank):
    return lambda *lines, **options: Desk(bank.harness(*lines, **options))
