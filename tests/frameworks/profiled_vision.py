"""Torchvision under torch.profiler: nvJPEG decodes on its own streams, and a small ResNet trains."""

import torch
from torchvision import io, models, ops

torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
pictures = [io.encode_jpeg(torch.randint(256, (3, 64, 64), dtype=torch.uint8)) for _ in range(4)]
model = models.resnet18(num_classes=4).cuda().to(memory_format=torch.channels_last)
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
    batch = torch.stack(io.decode_jpeg(pictures, device="cuda")).float() / 255
    with torch.autocast("cuda"):
        scores = model(batch)
    scores.float().square().mean().backward()
    boxes = torch.rand(64, 4, device="cuda").cumsum(1)
    kept = ops.nms(boxes, boxes.sum(1), 0.3)
print(f"{scores.float().sum().item():.3g}", len(kept), any("nms" in event.name for event in profile.events()))
