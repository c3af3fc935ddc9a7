import pytest

from tests.cli.running import Terminal

pytestmark = pytest.mark.xdist_group("cli")


@pytest.fixture
def stack(new_stack):
    return new_stack()


@pytest.fixture
def secrets(sayso, stack, moto):
    def run(*arguments, **more):
        return sayso("secrets", *arguments, SAYSO_STACK=stack, AWS_ENDPOINT_URL=moto, **more)

    return run


@pytest.fixture
def stored(aws, stack):
    return lambda name: aws("secretsmanager").get_secret_value(SecretId=f"{stack}/{name}")["SecretString"]


def test_a_setting_is_made_replaced_and_listed_but_never_printed(secrets, stored, aws, stack):
    aws("secretsmanager").create_secret(Name=f"{stack}/unrelated/OTHER", SecretString="x")
    done = [
        secrets("set", "TOKEN", stdin="hush\n"),
        secrets("set", "TOKEN", stdin="hush\nhush\r\n"),
        secrets("list"),
    ]

    assert stored("settings/TOKEN") == "hush\nhush"
    assert done[-1].stdout.split() == ["SAYSO_API_KEY", "TOKEN"]
    assert not any("hush" in each.stdout + each.stderr for each in done)


def test_a_setting_is_removed_but_not_the_root_key(secrets):
    secrets("set", "TOKEN", stdin="hush")
    assert [secrets("remove", name).returncode for name in ("TOKEN", "TOKEN", "SAYSO_API_KEY")] == [0, 1, 1]


def test_a_new_root_key_goes_where_the_worker_cannot_read_it(secrets, stored):
    secrets("set", "SAYSO_API_KEY", stdin="another")
    assert stored("system/SAYSO_API_KEY") == "another"


def test_at_a_terminal_the_value_is_not_echoed(stack, moto, stored, tmp_path):
    with Terminal(tmp_path, "secrets", "set", "TOKEN", "--stack", stack, AWS_ENDPOINT_URL=moto) as terminal:
        terminal.type("hush\n", after="TOKEN: ")
        assert terminal.exit_code() == 0
    assert stored("settings/TOKEN") == "hush"
    assert "hush" not in terminal.screen


@pytest.mark.parametrize(
    ("arguments", "stdin", "says"),
    [
        (["TOKEN=hush"], "", "give only a name"),
        (["TOKEN", "hush"], "", "give only a name"),
        (["TOKEN"], "\n", "the value is empty"),
        (["TOKEN"], "hush\udcff", "not UTF-8"),
        pytest.param(["TOKEN"], "hush" * 20_000, "longer than", id="too long"),
        (["TOKEN", "--region", "eu-west-1"], "hush", "in eu-west-1; run `sam deploy`"),
    ],
)
def test_a_mistake_is_named_without_the_value(secrets, arguments, stdin, says):
    done = secrets("set", *arguments, stdin=stdin)
    assert done.returncode == 1
    assert says in done.stderr
    assert "hush" not in done.stderr


@pytest.mark.parametrize(
    ("missing", "fix"), [("AWS_ACCESS_KEY_ID", "AWS_PROFILE"), ("AWS_DEFAULT_REGION", "--region")]
)
def test_missing_aws_settings_are_named_with_their_fix(secrets, missing, fix):
    assert fix in secrets("list", **{missing: None}).stderr
