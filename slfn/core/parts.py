"""Reading what a part declares as class attributes. `docs/plugins.md` lists them."""


def trait(part: object, name: str) -> bool:
    return bool(getattr(part, name, False))


def fused(part: object) -> str | None:
    """The compiled kernel that stands in for a part's methods. Not inherited, since a subclass may differ."""
    return vars(type(part)).get("fused")
