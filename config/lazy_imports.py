"""Makes imports lazy in Desk's processes, so that each loads only the code that it runs.

A module must therefore not be imported only for its side effects, except by `EAGER_IMPORTERS`.

Python's lazy import filter is not used, because it cannot distinguish a plain import from one with
the `lazy` keyword, and would change the imports of all other libraries.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import override

# Django registers a model, and its admin page, when their modules are imported.
EAGER_IMPORTERS = frozenset({"sessions.models", "config.accounts.admin"})
# For each package, the name prefixes of the modules that it imports lazily. "" matches every name.
# For a library, these are the imports that have no side effect and are seldom used.
LAZY_PREFIXES_BY_PACKAGE: frozendict[str, tuple[str, ...]] = frozendict(
    citedproxy=("",),
    config=("",),
    quotes=("",),
    sessions=("",),
    django=(
        "django.contrib.admin.",
        "django.core.mail",
        "django.db.migrations",
        "django.forms",
        "django.http",
        "django.views",
        "multiprocessing",
        "sqlparse",
        "statistics",
    ),
    uvicorn=("click", "uvicorn.main"),
)


def enable_lazy_imports() -> None:
    """Apply `LAZY_PREFIXES_BY_PACKAGE` to all modules that are loaded from now on."""
    sys.meta_path.insert(0, _LazyImportFinder())


def _get_lazy_prefixes(importer: str) -> tuple[str, ...]:
    if importer in EAGER_IMPORTERS:
        return ()
    return LAZY_PREFIXES_BY_PACKAGE.get(importer.partition(".")[0], ())


class _PrefixContainer:
    """Contains each module name that starts with one of `prefixes`."""

    def __init__(self, prefixes: tuple[str, ...]) -> None:
        self._prefixes = prefixes

    def __contains__(self, name: str) -> bool:
        return name.startswith(self._prefixes)


class _LazyImportLoader(SourceFileLoader):
    @override
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__lazy_modules__"] = _PrefixContainer(_get_lazy_prefixes(self.name))
        super().exec_module(module)


class _LazyImportFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if _get_lazy_prefixes(name) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _LazyImportLoader(name, spec.loader.path)
        return spec
