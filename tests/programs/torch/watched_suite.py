"""A user's tests, all of which pass without the plug-in."""

import pytest
import torch


def loss_of(number):
    return torch.tensor([number]).log().sum().item()


@pytest.fixture
def untidy():
    yield
    loss_of(-1.0)


def test_healthy():
    assert loss_of(1.0) == 0


@pytest.mark.parametrize("repeat", [1, 2])
def test_broken(repeat):
    loss_of(-1.0)


def test_afterwards():
    assert loss_of(1.0) == 0


def test_teardown(untidy):
    pass


@pytest.mark.no_kautopsy
def test_on_purpose():
    loss_of(-1.0)


def test_unseen():
    torch.ones(2, device="meta").log()
