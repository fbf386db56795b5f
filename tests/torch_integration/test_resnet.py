"""A trained model gives the same logits and input gradients when restride feeds it."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader

import restride_torch
from tests.downloads import downloaded


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
        shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential(*shortcut if stride > 1 else ())

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(max(64, width // 2), width), Block(width, width))
            for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


@pytest.fixture(scope="module")
def model():
    safetensors = pytest.importorskip("safetensors.torch")
    path = downloaded("timm/resnet18.a1_in1k", "model.safetensors")
    model = ResNet18()
    model.load_state_dict(safetensors.load_file(path))
    return model.eval().requires_grad_(False).to(memory_format=torch.channels_last)


@pytest.mark.filterwarnings("ignore:This DataLoader", "ignore:.*fork", "ignore:`torch.jit")
@pytest.mark.parametrize("compiled", [False, True])
def test_logits_and_input_gradients(model, compiled, native_runs):
    images = list(torch.randint(256, (2, 96, 96, 3), dtype=torch.uint8).permute(0, 3, 1, 2))

    def outcome(collate, contiguous):
        def classify(x):
            return model(contiguous(x, memory_format=torch.channels_last))

        (batch,) = DataLoader(images, 2, collate_fn=collate, num_workers=1, timeout=120)
        x = (batch / 255).requires_grad_()
        logits = (torch.compile(classify, fullgraph=True) if compiled else classify)(x)
        return logits, torch.autograd.grad(logits.logsumexp(1).sum(), x)

    result = outcome(restride_torch.collate, restride_torch.contiguous)
    assert len(native_runs) == 2
    assert_close(result, outcome(None, torch.Tensor.contiguous), rtol=1e-4, atol=1e-5)
