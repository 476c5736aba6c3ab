"""Describing a plugin's code as plain data that changes whenever an edit could change its results."""

import ast
import dis
import hashlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from importlib.machinery import ModuleSpec
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

_FILLING = ("append", "extend", "add", "update", "setdefault")
_first_seen: dict[int, tuple[ModuleSpec | None, list[str]]] = {}


def _spec(package: str) -> ModuleSpec | None:
    """Find a package without importing it."""
    with suppress(ImportError, ValueError):
        return find_spec(package)
    return None


def files(package: str, pattern: str = "*.py") -> dict[str, Path]:
    """Return a package's files, or a lone module's, by their paths relative to the import path."""
    spec = _spec(package)
    if spec is None:
        return {}
    paths = {
        f"{package}/{file.relative_to(folder).as_posix()}": file
        for folder in spec.submodule_search_locations or ()
        for file in sorted(Path(folder).rglob(pattern))
    }
    if not paths:
        origin = Path(spec.origin or "")
        paths = {origin.name: origin}
    return {name: file for name, file in paths.items() if file.is_file()}


def package_files(package: str) -> list[str]:
    """Hash a package's files. If they were edited after it was imported, give the old hashes too."""
    now = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files(package).values()]
    spec = _spec(package)
    _, before = _first_seen.setdefault(id(spec), (spec, now))  # loading a module again renews its spec
    return now if now == before else before + now


@cache
def _imported_by(source: bytes) -> set[str]:
    """Return the top-level names that a file imports, inside functions too."""
    names = set()
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names.add(node.module or "")
            elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
                names |= {str(name.value) for name in node.args if isinstance(name, ast.Constant)}
    return {name.partition(".")[0] for name in names}


_providers = cache(packages_distributions)


def _distributions(spec: ModuleSpec | None) -> set[str]:
    """Return the distributions that installed a package into site-packages. A user's code has none."""
    if spec is None:
        return set()
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
    installed = {"site-packages", "dist-packages"} & set(place.parts)
    return set(_providers().get(spec.name, ())) if installed else set()


class Imports:
    """Everything that a module imports, at any depth: the user's `packages`, and installed `libraries`."""

    def __init__(self, module: str) -> None:
        self.packages: list[str] = []
        self.libraries: set[str] = set()
        self._home = _spec(module.partition(".")[0])
        self.add(module)

    def add(self, module: str) -> None:
        name = module.partition(".")[0]
        known = name in (*self.packages, "slfn", "__main__") or name in sys.stdlib_module_names
        if known or not (spec := _spec(name)):
            return
        if others := _distributions(spec) - _distributions(self._home):
            self.libraries |= others
            return
        self.packages.append(name)
        for file in files(name).values():
            for imported in _imported_by(file.read_bytes()):
                self.add(imported)


class _Walk:
    """A walk over all that some code refers to. A package counts as its files, notebook code as bytecode."""

    def __init__(self, home: str) -> None:
        self.imports = Imports(home)
        self._seen: dict[int, object] = {}

    def package(self, module: str) -> str:
        self.imports.add(module)
        return module

    def value(self, value: object) -> object:
        if isinstance(value, int | float | complex | str | bytes | None):
            return repr(value)
        if isinstance(value, tuple):
            return [self.value(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self.value(item)) for item in value)
        if isinstance(value, ModuleType):
            return self.package(value.__name__)
        if _is_importable(value):
            return [self.package(value.__module__), getattr(value, "__qualname__", "")]
        if id(value) in self._seen:
            return "again"
        self._seen[id(value)] = value
        return self._contents(value)

    def _contents(self, value: object) -> object:
        match value:
            case list():
                return self.value(tuple(value))
            case dict():
                return self.value(tuple(value.items()))
            case type():
                members = {k: v for k, v in vars(value).items() if callable(v) or not _is_set_by_python(k)}
                return self.value((value.__bases__, tuple(sorted(members.items()))))
            case FunctionType():
                return self._function(value)
            case CodeType():
                for step in dis.get_instructions(value):
                    if step.opname == "IMPORT_NAME":
                        self.package(step.argval)
                return self.value((value.co_code, value.co_consts, value.co_names, value.co_varnames))
            case property():
                return self.value(value.fget)
            case cached_property():
                return self.value(value.func)
            case partial():
                return self.value((value.func, value.args, value.keywords))
        if hasattr(value, "__wrapped__"):  # a static method, or a function that Numba compiles
            return self.value(value.__wrapped__)
        if not _is_importable(type(value)):
            return self.value((type(value), getattr(value, "__dict__", None)))
        return [self.value(type(value)), _state(value)]

    def _function(self, function: FunctionType) -> object:
        code = function.__code__
        scope = dict(function.__globals__)
        if _has_file(scope.get("__name__")) and not function.__closure__:
            return [self.package(scope["__name__"]), self.value(code), self.value(function.__defaults__)]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                scope[name] = cell.cell_contents
        read, filled = _outer_names(code)
        logs = {name for name in filled if isinstance(scope.get(name), int | float | list | dict | set)}
        used = tuple((name, scope[name]) for name in sorted((read - logs) & scope.keys()))
        return self.value((code, function.__defaults__, function.__kwdefaults__, used))


def _is_set_by_python(name: str) -> bool:
    """Return whether Python itself sets this class attribute, such as the class's first line."""
    return name.startswith(("__", "_abc_"))


def _has_file(module: str | None) -> bool:
    spec = getattr(sys.modules.get(module or ""), "__spec__", None)
    return module != "__main__" and spec is not None


def _is_importable(value: object) -> bool:
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    named = inspect.isclass(value) or inspect.isroutine(value)
    return named and _has_file(module) and name is not None and "<" not in name


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _outer_names(code: CodeType) -> tuple[set[str], set[str]]:
    """Return the outer names that code reads, and those that it changes, such as counters and logs."""
    read, filled = set(), set()
    for step, following in pairwise(_instructions(code)):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"):
            read.add(step.argval)
            if following.opname in ("LOAD_ATTR", "LOAD_METHOD") and following.argval in _FILLING:
                filled.add(step.argval)
        elif step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
            filled.add(step.argval)
    return read, filled


def _state(value: object) -> str | None:
    """Hash an object such as an array, or return None for one that cannot be pickled, such as a lock."""
    from joblib import hash as hash_of

    with suppress(Exception):  # whatever an object raises when it is pickled
        return hash_of(value)
    return None


def describe(cls: type, options: dict[str, object]) -> object:
    """Describe a plugin's class and options, with the packages and libraries that they use."""
    walk = _Walk(cls.__module__)
    code = walk.value((cls, options))
    packages = {name: package_files(name) for name in walk.imports.packages}
    return [code, packages, {name: version(name) for name in walk.imports.libraries}]
