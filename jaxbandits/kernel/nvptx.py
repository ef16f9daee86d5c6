"""Everything that is NVIDIA's: the entry point, its library of functions, PTX, and the launch."""

import dataclasses
import functools
import importlib.util
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import llvmlite.binding as llvm
import numpy as np

from jaxbandits.kernel import target, threads

BLOCK = 128
"""Threads in a block. A block of this size can be launched however many registers they take."""

_ALIGNMENT = 16
"""XLA aligns every array to at least this many bytes, so one load can take four floats."""

_ENTRY = """
define ptx_kernel void @runs({parameters}) nounwind {{
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %within = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %first = mul i32 %block, {block}
  %number = add i32 %first, %within
  {call}
  ret void
}}
"""
_FLUSH_TO_ZERO = '"denormal-fp-math-f32"="preserve-sign,preserve-sign"'


@dataclasses.dataclass(frozen=True)
class Card:
    """A kind of GPU. Its driver turns PTX for this or any older architecture into machine code."""

    architecture: str

    @classmethod
    def of(cls, device: Any) -> "Card | None":
        """None unless this device of JAX's is one of NVIDIA's."""
        if device.platform != "gpu" or "cuda" not in device.client.platform_version.lower():
            return None
        return cls("sm_80" if float(device.compute_capability) >= 8 else "sm_60")

    def compile(self, module: threads.Module) -> str:
        """Turn a module into PTX, whose entry point is `runs`."""
        parameters = module.parameters.replace("noalias", f"noalias align {_ALIGNMENT}")
        entry = _ENTRY.format(parameters=parameters, block=BLOCK, call=module.call("%number"))
        text = re.sub(r"(?m)^(define .*) \{$", rf"\1 {_FLUSH_TO_ZERO} {{", module.text + entry)
        machine = target.llvm_target("nvptx64-nvidia-cuda").create_target_machine(
            self.architecture, opt=2, codemodel="default"
        )
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as parsed:
            parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
            _link_library(parsed, context)
            target.optimise(parsed, machine)
            return str(machine.emit_assembly(parsed))

    def launch(
        self, code: str, count: int, inputs: Sequence[jax.Array], sizes: Sequence[int]
    ) -> Sequence[jax.Array]:
        """Run `count` threads, within `jax.jit`. The results are bytes, of the given sizes."""
        numbers = {"grid_x": math.ceil(count / BLOCK), "block_x": BLOCK, "shared_mem_bytes": 0}
        numbers |= dict.fromkeys(("grid_y", "grid_z", "block_y", "block_z"), 1)
        shapes = [jax.ShapeDtypeStruct((size,), np.uint8) for size in sizes]
        # This call is internal to XLA. It passes a pointer to each input, and then to each output.
        return jax.ffi.ffi_call("__gpu$xla.gpu.ptx", shapes)(
            *inputs,
            name="runs",
            kernel_type="ptx",
            kernel_data=code,
            **{name: np.int32(number) for name, number in numbers.items()},
        )


def _link_library(module: Any, context: Any) -> None:
    """Take the functions of C's `math.h` from libdevice, as XLA does."""
    missing = [f for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    if not missing:
        return
    for function in missing:
        function.name = f"__nv_{function.name}"
    library = llvm.parse_bitcode(_libdevice().read_bytes(), context)
    library.triple, library.data_layout = module.triple, module.data_layout
    module.link_in(library)
    for function in module.functions:
        if not function.is_declaration and function.name != "runs":
            function.linkage = "internal"  # so that those which are not used are dropped


@functools.cache
def _libdevice() -> Path:
    """Look in the packages that JAX's CUDA extras install, and then for a local toolkit."""
    packages = importlib.util.find_spec("nvidia")
    folders = (packages and packages.submodule_search_locations) or ()
    roots = [Path(folder, name) for folder in folders for name in ("cu13", "cuda_nvcc")]
    roots += [Path(os.environ[name]) for name in ("CUDA_ROOT", "CUDA_HOME") if name in os.environ]
    for root in [*roots, Path("/usr/local/cuda")]:
        if (file := root / "nvvm/libdevice/libdevice.10.bc").is_file():
            return file
    raise FileNotFoundError("libdevice.10.bc was not found. Set CUDA_ROOT to CUDA's folder")
