"""Regression of wandering series on regressors that they share, with priors that are learned from them all.

Noise, a slow drift and a random walk are all nearly independent in the cosine transform, so no series' level has to be
estimated. Variances maximise the marginal likelihood, by the fixed point of MacKay (1992).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.fft import dct

from covercast import tuning
from covercast.core.arrays import Ints, Reals


def spectrum(values: Reals) -> Reals:
    """The cosine transform along the last axis, without the mean."""
    return dct(values, norm="ortho")[..., 1:]


@dataclass(frozen=True)
class Regression:
    """Blocks of regressors. A prior is a variance for each block, and then one for each kind of noise.

    Attributes:
        blocks: each (periods, columns).
    """

    blocks: list[Reals]

    @cached_property
    def columns(self) -> Reals:
        """(columns, periods)."""
        return np.hstack(self.blocks).T

    def prior_for(self, spectra: Reals, usual_signal: float) -> Reals:
        """The variances that explain these (series, periods - 1) spectra, whose noise is of a size near one."""
        shapes, block = self._noise_shapes, self._block_of
        noise, signal, squares = np.array(tuning.FIRST_NOISE), np.zeros(0), self._design**2
        for _ in range(tuning.PRIOR_ROUNDS):
            precision = 1 / (noise @ shapes)
            # With no word from the data, such as a second year, a fixed share of what happened is taken to recur.
            usual = usual_signal * np.bincount(block) / (np.bincount(block, squares @ precision) + 1e-9)
            usual = np.minimum(usual, tuning.MOST_SIGNAL)
            signal = signal if len(signal) else usual
            solver, covariance = self._posterior(signal, precision)
            effects = spectra @ solver.T
            learned = len(spectra) * (1 - np.diag(covariance) / signal[block])
            signal = (np.bincount(block, (effects**2).sum(axis=0)) + usual) / (np.bincount(block, learned) + 1)
            found = (((spectra - effects @ self._design) * precision) ** 2).mean(axis=0)
            expected = precision * np.maximum(1 - np.einsum("kt,kt->t", solver, self._design), 1e-9)
            noise = np.maximum(noise * (shapes @ found) / (shapes @ expected), tuning.LEAST_NOISES)
        return np.append(signal, noise)

    def effects(self, spectra: Reals, prior: Reals) -> Reals:
        """(series, columns) the posterior means."""
        return spectra @ self._solver(prior).T

    def leverage(self, prior: Reals) -> float:
        """The mean share of a period's noise that ends up in its own fitted value."""
        return float(np.einsum("kt,kt->t", self._solver(prior), self._design).mean())

    def _solver(self, prior: Reals) -> Reals:
        signal, noise = np.split(prior, [len(self.blocks)])
        return self._posterior(signal, 1 / (noise @ self._noise_shapes))[0]

    @cached_property
    def _design(self) -> Reals:
        return spectrum(self.columns.astype(float))

    @cached_property
    def _block_of(self) -> Ints:
        return np.repeat(np.arange(len(self.blocks)), [block.shape[1] for block in self.blocks])

    @cached_property
    def _noise_shapes(self) -> Reals:
        """The spectra of white noise, a short memory, a random walk, and a walk whose slope walks."""
        n = len(self.blocks[0])
        roughness = 2 - 2 * np.cos(np.pi * np.arange(1, n) / n)
        return np.array([np.ones(n - 1), 1 / (roughness + tuning.SHORT_MEMORY), 1 / roughness, roughness**-2])

    def _posterior(self, signal: Reals, precision: Reals) -> tuple[Reals, Reals]:
        """The matrix that turns a spectrum into effects, and their covariance."""
        scaled = self._design * np.sqrt(precision)
        covariance = np.linalg.inv(scaled @ scaled.T + np.diag(1 / signal[self._block_of]))
        return (covariance @ self._design) * precision, covariance
