"""Store a checkpoint in sixteen bits and without Adam's momentum, or restore it: shrink.py in|out source target."""
import lzma, io, sys, torch
way, source, target = sys.argv[1:]
state = torch.load(io.BytesIO(lzma.open(source).read()) if way == "out" else source, weights_only=False)
def cast(tensor, kind): return tensor.to(kind if way == "in" else torch.float32) if tensor.is_floating_point() else tensor
state["state_dict"] = {name: cast(tensor, torch.float16) for name, tensor in state["state_dict"].items()}
for moments in state["optimizer_states"][0]["state"].values():
    moments["exp_avg_sq"] = cast(moments["exp_avg_sq"], torch.bfloat16)
    moments["exp_avg"] = torch.zeros_like(moments["exp_avg_sq"])
buffer = io.BytesIO(); torch.save(state, buffer)
open(target, "wb").write(lzma.compress(buffer.getvalue(), preset=1) if way == "in" else buffer.getvalue())
