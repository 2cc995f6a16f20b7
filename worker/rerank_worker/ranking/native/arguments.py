"""Makes it cheaper to pass arrays between Python and a kernel. A batch passes about eighty.

numba counts references to each array that goes in, and calls back into Python to learn the class
of each that comes out. Doing neither saves an eighth of a lone short event's time, and a fifth of
a short call to `diversify`. It makes little difference to a large batch.
"""

from typing import Any

import llvmlite.binding
import numpy as np
from numba.core import cgutils
from numba.core.compiler import Compiler
from numba.core.pythonapi import PythonAPI

_NDARRAY = "rerank_worker_ndarray"
llvmlite.binding.add_symbol(_NDARRAY, id(np.ndarray))


class _Api(PythonAPI):  # type: ignore[misc]
    """numba's code generator for Python's C API, with cheaper conversions of arrays."""

    def nrt_adapt_ndarray_from_python(self, array: Any, pointer: Any) -> Any:
        """Emits code that borrows an array from Python, without counting a reference to it.

        That is safe because the caller holds its arguments until the kernel returns.
        """
        uncounted = PythonAPI(self.context.subtarget(enable_nrt=False), self.builder)
        return uncounted.numba_array_adaptor(array, pointer)

    def nrt_adapt_ndarray_to_python(self, kind: Any, array: Any, dtype: Any) -> Any:
        """Emits code that returns an array to Python, without asking Python for its class.

        A result that is part of a borrowed argument is copied, or it could outlive its memory.
        """
        api = PythonAPI(self.context, self.builder)
        api.unserialize = lambda _class: self.get_c_object(_NDARRAY)
        made = api.nrt_adapt_ndarray_to_python(kind, array, dtype)
        result = cgutils.alloca_once_value(self.builder, made)
        owner = self.context.make_array(kind)(self.context, self.builder, array).meminfo
        is_borrowed = cgutils.is_null(self.builder, owner)
        is_made = cgutils.is_not_null(self.builder, made)
        with self.builder.if_then(self.builder.and_(is_borrowed, is_made), likely=False):
            self.builder.store(self.call_method(made, "copy"), result)
            self.decref(made)
        return self.builder.load(result)


class BorrowingCompiler(Compiler):  # type: ignore[misc]
    """A compiler whose kernels borrow their arrays. The rest of the process is unaffected."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        context = self.state.targetctx  # this compilation's own copy
        context.get_python_api = lambda builder: _Api(context, builder)
