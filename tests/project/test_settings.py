from sayso.hosting.settings import LayeredSettings


def test_an_agents_own_value_comes_first_and_the_environment_before_a_vault_that_is_a_function():
    settings = LayeredSettings({"KEY": "a", "URL": "b"}, {"MY_SHOP__KEY": "c", "URL": "d"}.get)

    assert [settings.get(name, "my-shop") for name in ("KEY", "URL", "OTHER")] == ["c", "b", None]
