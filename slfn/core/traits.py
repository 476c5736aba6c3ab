"""Reading what a plugin declares as class attributes. `docs/plugins.md` lists them."""


def trait(plugin: object, name: str) -> bool:
    """Tell whether a plugin sets this class attribute to True."""
    return bool(getattr(plugin, name, False))


def fused(plugin: object) -> str | None:
    """Return the name of the compiled kernel that stands in for a plugin's methods, if there is one.

    It is not inherited, since a subclass may compute something else.
    """
    return vars(type(plugin)).get("fused")
