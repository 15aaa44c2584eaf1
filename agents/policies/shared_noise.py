"""The width and the shape of the noise, learned from all the arms together."""

import math

import numpy as np

from bmt_gym.jit import Records, kernel, records

_PRIOR_PULLS = 9.0  # its tuner is scripts/tune_policies.py

NOISE = records(
    count=np.float64,  # these five are of values about the threshold, from arms that look null
    first=np.float64,
    second=np.float64,
    third=np.float64,
    fourth=np.float64,
    scatter=np.float64,  # and these two are of any arm's later values, about its own mean
    freedom=np.float64,
    width=np.float64,  # as a share of the promised scale
)


@kernel
def clear_noise(noise: Records) -> None:
    noise.count = noise.first = noise.second = noise.third = noise.fourth = 0.0
    noise.scatter = noise.freedom = 0.0
    noise.width = 1.0


@kernel
def add_to_noise(noise: Records, own: Records, z: float, furthest: float, favoured: bool) -> None:
    """Take in an arm's value, as far as `furthest`, given its earlier `count` and `total`.

    An arm that side information has `favoured` does not look null, whatever its values.
    """
    if own.count:
        surprise = (z - own.total / own.count) ** 2 * own.count / (own.count + 1)
        noise.scatter += min(surprise, furthest**2)
        noise.freedom += 1
    if not favoured and own.total <= 2 * noise.width * math.sqrt(own.count):
        near = min(max(z, -furthest), furthest)
        noise.count += 1
        noise.first += near
        noise.second += near**2
        noise.third += near**3
        noise.fourth += near**4
    prior = _PRIOR_PULLS * (noise.second + 0.5) / (noise.count + 0.5)
    variance = (prior + noise.scatter) / (_PRIOR_PULLS + noise.freedom)
    noise.width = math.sqrt(min(max(variance, 1e-8), 1.0))


@kernel
def noise_shape(noise: Records) -> tuple[float, float, float]:
    """The mean, the skewness and the kurtosis."""
    n = noise.count + 1e-9
    mean, third = noise.first / n, noise.third / n
    variance = max(noise.second / n - mean**2, 1e-12)
    fourth = noise.fourth / n - 4 * mean * third + 6 * mean**2 * variance + 3 * mean**4
    return mean, (third - 3 * mean * variance - mean**3) / variance**1.5, fourth / variance**2
