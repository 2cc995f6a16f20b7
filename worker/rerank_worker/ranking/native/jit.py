"""How kernels are compiled and cached.

numba's own cache goes stale when a kernel that another one imports changes, and raises where no
folder is writable. This one is keyed on all of `ranking/`, and works from a read-only folder.
"""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, ParamSpec, TypeVar, cast

import numba
from numba.core import caching
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result", bound=tuple[Any, ...])
Array = NDArray[Any]


def _cache_folder() -> Path:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    root = (
        os.environ.get("NUMBA_CACHE_DIR")
        or os.environ.get("XDG_CACHE_HOME")
        or os.path.expanduser("~/.cache")  # noqa: PTH111 - pathlib's raises where there is no home
    )
    return Path(root, "rerank-worker", digest[:16])


CACHE_FOLDER = _cache_folder()


def first_use() -> bool:
    """Whether the kernels have yet to be compiled on this machine."""
    return not os.access(CACHE_FOLDER, os.R_OK)


class _Locator(caching.InTreeCacheLocator):  # type: ignore[misc]
    def get_cache_path(self) -> str:
        return str(CACHE_FOLDER)

    @classmethod
    def from_function(cls, function: Any, source_path: str) -> Any:
        return cls(function, source_path)


class _Store(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes: ClassVar = [_Locator]


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Store

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(OSError):
            return super().load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        # With no home folder, "~" stays as it is, and would land in the working directory.
        if not str(CACHE_FOLDER).startswith("~"):
            with contextlib.suppress(OSError):
                super().save_overload(signature, result)


def _widened(kind: Any) -> Any:
    return numba.int64 if isinstance(kind, numba.types.Integer) and kind.signed else kind


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def compiled(function: Function) -> Function:
        dispatcher = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
        # numba would compile a part again for each constant or width of integer that it is given.
        resolve = dispatcher.get_call_template
        dispatcher.get_call_template = lambda args, named: resolve(
            tuple(map(_widened, args)), named
        )
        return cast(Function, dispatcher)

    return compiled


def kernel(function: Function) -> Function:
    """Compiles a function that Python calls. It releases the GIL."""
    dispatcher: Any = _compiler(nogil=True)(function)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def hot_kernel(
    *examples: Any, returns: type[Result]
) -> Callable[[Callable[Arguments, tuple[Any, ...]]], Callable[Arguments, Result]]:
    """A kernel that every event calls. Arguments must have the types of the examples.

    Working out the types of named tuples, and building one to return, takes numba longer than
    ranking a short list. So neither is left to it, and tests check the types in its place.
    """

    def decorate(function: Callable[Arguments, tuple[Any, ...]]) -> Callable[Arguments, Result]:
        dispatcher: Any = kernel(function)
        signature = tuple(map(numba.typeof, examples))
        entry = functools.cache(lambda: dispatcher.compile(signature))

        def call(*args: Arguments.args, **_: Arguments.kwargs) -> Result:
            return tuple.__new__(returns, entry()(*args))

        vars(call)["signature"] = signature
        return functools.update_wrapper(call, function)

    return decorate


def builder(function: Function) -> Function:
    """Compiles a part of a kernel that makes arrays."""
    return _compiler(no_cpython_wrapper=True)(function)


def step(function: Function) -> Function:
    """Compiles a part of a kernel that makes no arrays, and so need not count references."""
    return _compiler(no_cpython_wrapper=True, _nrt=False)(function)


def inline(function: Function) -> Function:
    """A `step` of an inner loop, where passing tuples of arrays would cost more than the work."""
    return _compiler(no_cpython_wrapper=True, _nrt=False, forceinline=True)(function)


def view(function: Function) -> Function:
    """Pastes in a function that returns part of an array, which a `step` is not allowed to do."""
    return _compiler(inline="always")(function)


def summation(function: Function) -> Function:
    """An `inline` sum that may be added up in any order, which lets it use SIMD."""
    flags = {"reassoc", "contract"}
    return _compiler(no_cpython_wrapper=True, _nrt=False, forceinline=True, fastmath=flags)(
        function
    )
