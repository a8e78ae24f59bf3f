"""A machine's GPU, driver and PyTorch wheel, as nvidia-smi and torch.cuda would describe them."""

import os

import torch

CAPABILITIES = {"K80": (3, 7), "V100": (7, 0), "A100": (8, 0), "L4": (8, 9), "B200": (10, 0)}
WHEELS = {
    None: "",
    "12.6": "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90",
    "13.0": "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120",
}


def pretend_host(monkeypatch, folder, gpu, driver=580, cuda="13.0"):
    capability = CAPABILITIES.get(gpu, (0, 0))
    (program := folder / "bin" / "nvidia-smi").parent.mkdir(exist_ok=True)
    program.write_text(f"""#!/bin/sh
        [ {gpu} = None ] && echo "NVIDIA-SMI has failed" && exit 9
        [ $1 = --query-gpu=name,driver_version ] && echo "NVIDIA {gpu}, {driver}.54.15" && exit 0
        [ $1 = --query-gpu=compute_cap ] && [ {driver} -ge 470 ] && echo {capability[0]}.{capability[1]}
    """)
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    available = bool(gpu and cuda) and driver >= (580 if cuda == "13.0" else 525)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
    monkeypatch.setattr(torch.cuda, "get_arch_list", WHEELS[cuda].split)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda *_: f"NVIDIA {gpu}")
