"""Tells LLVM how to treat a loop."""

from llvmlite import ir


def hint(back_edge: ir.Instruction, interleave: int, width: int = 0) -> ir.MDValue:
    """`interleave` vectors run side by side. Most loops are short, and unrolling them would slow their compilation."""
    module, whole = back_edge.module, ir.IntType(32)
    hints = [["llvm.loop.interleave.count", whole(interleave)], ["llvm.loop.unroll.disable"]]
    if width:
        hints.append(["llvm.loop.vectorize.width", whole(width)])
    nodes = [module.add_metadata(item) for item in hints]
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, *nodes)  # LLVM wants a loop's node to refer to itself
    back_edge.set_metadata("llvm.loop", loop)
    return loop
