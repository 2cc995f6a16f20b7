"""The decorators that compile functions with numba. Python may call only a `kernel`."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload
from numpy.typing import NDArray

from rerank_worker.ranking.native.arguments import BorrowingCompiler
from rerank_worker.ranking.native.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])
Array = NDArray[Any]

_COMMON = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Without its runtime, numba cannot allocate, and does not count references to arrays.
_NO_ALLOCATION = {"no_cpython_wrapper": True, "_nrt": False}
_INLINE = {**_NO_ALLOCATION, "forceinline": True}


def _widened(kind: Any) -> Any:
    return numba.int64 if isinstance(kind, numba.types.Integer) and kind.signed else kind


def _compiled(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(**_COMMON, **options)(function)
    # numba would compile a function again for each constant or width of integer that it is given.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, named: resolve(tuple(map(_widened, args)), named)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """A function that Python calls. It releases the GIL, and is cached on disk."""
    dispatcher: Any = _compiled(function, nogil=True, pipeline_class=BorrowingCompiler)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def allocating(function: Function) -> Function:
    """A part of a kernel that makes arrays."""
    return _compiled(function, no_cpython_wrapper=True)


def subroutine(function: Function) -> Function:
    """A part of a kernel that makes no arrays."""
    return _compiled(function, **_NO_ALLOCATION)


def inline(function: Function) -> Function:
    """A `subroutine` of an inner loop, where a call would cost more than the work."""
    return _compiled(function, **_INLINE)


def view(function: Function) -> Function:
    """A function that returns a slice of an array, which a `subroutine` may not."""
    return _compiled(function, inline="always")


def summation(function: Function) -> Function:
    """An `inline` sum that may be added up in any order, which lets it use SIMD."""
    return _compiled(function, **_INLINE, fastmath={"reassoc", "contract"})


def polymorphic(default: Function) -> Function:
    """An `inline` function that a named tuple, its first argument, overrides with a method.

    numba cannot cache a kernel that is handed a function, but it can compile one for each class.
    """

    @overload(default, strict=False, jit_options=_COMMON | _INLINE)  # type: ignore[untyped-decorator]
    def _choose(receiver: Any, *_: Any) -> Any:
        return getattr(receiver.instance_class, default.__name__, default)

    return default
