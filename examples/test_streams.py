import torch


def test_side_stream():
    x, side = torch.ones(64, 64, device="cuda"), torch.cuda.Stream()
    square = x @ x
    with torch.cuda.stream(side):
        doubled = square * 2
    assert doubled.shape == x.shape
