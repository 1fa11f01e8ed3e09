"""Models of linear layers."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from models import Workload

LOG_ROOT_TWO_PI = 0.9189385332046727


def perceptron(batch: int, inputs: int, first: int, second: int, classes: int) -> Workload:
    hidden = [nn.Linear(inputs, first), nn.ReLU(), nn.Linear(first, second), nn.ReLU()]
    model = nn.Sequential(*hidden, nn.Linear(second, classes))
    return Workload(model, torch.randn(batch, inputs), torch.randint(classes, (batch,)))


def tanh_network(*widths: int) -> nn.Module:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.Tanh())]
    return nn.Sequential(*layers[:-1])


class ActorCritic(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.actor, self.critic = tanh_network(17, 64, 64, 6), tanh_network(17, 64, 64, 1)
        self.log_deviation = nn.Parameter(torch.zeros(6))

    def forward(self, observations: Tensor, rollout: Tensor) -> Tensor:
        """A row of `rollout` is an action, its log chance then, its advantage and its return."""
        advantages = rollout[:, 7]
        z = (rollout[:, :6] - self.actor(observations)) / self.log_deviation.exp()
        log_chances = (-0.5 * z.pow(2) - self.log_deviation - LOG_ROOT_TWO_PI).sum(-1)
        ratio = (log_chances - rollout[:, 6]).exp()
        gain = torch.min(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages).mean()
        error = (self.critic(observations).squeeze(-1) - rollout[:, 8]).pow(2).mean()
        entropy = (self.log_deviation + (0.5 + LOG_ROOT_TWO_PI)).sum()
        return -gain + 0.5 * error - 0.01 * entropy


def ppo() -> Workload:
    work = Workload(ActorCritic(), torch.randn(64, 17), torch.randn(64, 9), None)
    work.targets[:, 6] = (-0.5 * work.targets[:, :6].pow(2) - LOG_ROOT_TWO_PI).sum(-1)
    return work


class PenalizedCritic(nn.Module):
    """The critic of a Wasserstein GAN, with a penalty on its gradient."""

    def __init__(self) -> None:
        super().__init__()
        self.critic = tanh_network(64, 256, 256, 256, 1)

    def forward(self, real: Tensor, fake: Tensor) -> Tensor:
        share = torch.rand(real.size(0), 1, device=real.device)
        mixed = (share * real + (1 - share) * fake).requires_grad_()
        (slope,) = torch.autograd.grad(self.critic(mixed).sum(), mixed, create_graph=True)
        penalty = (slope.norm(2, 1) - 1).pow(2).mean()
        return self.critic(fake).mean() - self.critic(real).mean() + 10 * penalty


def penalty() -> Workload:
    return Workload(PenalizedCritic(), torch.randn(512, 64), torch.randn(512, 64), None)
