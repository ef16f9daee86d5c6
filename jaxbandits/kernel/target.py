"""Everything that depends on the processor: its vectors, the entry point, and LLVM's back end."""

import dataclasses
import functools
import os
from typing import Any

import llvmlite.binding as llvm

from jaxbandits.kernel.ir import Processor

_ENTRY = """
define void @main(ptr %table, i64 %rows, i64 %columns, ptr %heap, ptr %control) {{
entry:
  {enter}
  br label %loop
loop:
  %row = phi i64 [0, %entry], [%next, %loop]
  %first = mul i64 %row, %columns
  %pointers = getelementptr ptr, ptr %table, i64 %first
  call void @run(ptr %pointers, ptr %heap, ptr %control)
  %next = add i64 %row, 1
  %more = icmp slt i64 %next, %rows
  %stop = load volatile i64, ptr %control
  %wanted = icmp eq i64 %stop, 0
  %again = and i1 %more, %wanted
  br i1 %again, label %loop, label %done
done:
  {leave}
  ret void
}}
"""
"""Calls `@run` for each row of a table of pointers."""

_FLUSH_TO_ZERO = {
    "x86_64": {
        "enter": """%old = alloca i32
  %new = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %old)
  %mode = load i32, ptr %old
  %flushing = or i32 %mode, u0x8040
  store i32 %flushing, ptr %new
  call void @llvm.x86.sse.ldmxcsr(ptr %new)""",
        "leave": "call void @llvm.x86.sse.ldmxcsr(ptr %old)",
    },
    "aarch64": {
        "enter": """%mode = call i64 @llvm.aarch64.get.fpcr()
  %flushing = or i64 %mode, u0x1000000
  call void @llvm.aarch64.set.fpcr(i64 %flushing)""",
        "leave": "call void @llvm.aarch64.set.fpcr(i64 %mode)",
    },
}
"""As in XLA, subnormal numbers count as zero. A decaying sum would otherwise become slow."""


@dataclasses.dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str = ""

    @property
    def architecture(self) -> str:
        return self.triple.partition("-")[0].replace("arm64", "aarch64")

    @property
    def vector_bytes(self) -> int:
        features = self.features.split(",")
        return 64 if "+avx512f" in features else 32 if "+avx" in features else 16

    @property
    def processor(self) -> Processor:
        has_many = self.vector_bytes == 64 or self.architecture == "aarch64"
        return Processor(32 if has_many else 16, self.vector_bytes)

    def machine(self) -> Any:
        target = llvm_target(self.triple)
        return target.create_target_machine(self.cpu, self.features, opt=2, jit=True)

    def compile(self, text: str) -> bytes:
        """Turn the text of a `codegen.Module` into an object file, whose entry point is `main`."""
        machine = self.machine()
        text += _ENTRY.format(**_FLUSH_TO_ZERO[self.architecture])
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.triple, module.data_layout = self.triple, str(machine.target_data)
            optimise(module, machine)
            return bytes(machine.emit_object(module))


@functools.cache
def host() -> Target | None:
    """This machine's processor, or None if kernels cannot run here."""
    target = Target(llvm.get_process_triple(), llvm.get_host_cpu_name())
    if os.name != "posix" or target.architecture not in _FLUSH_TO_ZERO:
        return None
    try:
        return dataclasses.replace(target, features=llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # on some systems LLVM knows only the processor's name
        return target


def optimise(module: Any, machine: Any) -> None:
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = True  # for loops over what all lanes share
    # The rest is in vectors and tiles already, and these passes would only take time.
    options.loop_unrolling = options.loop_interleaving = options.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)


@functools.cache
def llvm_target(triple: str) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(triple)
