"""The pretrained Chronos forecasters, as a learner."""

import os
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np

from covercast.core.arrays import Floats, Ints
from covercast.core.levels import check_count
from covercast.errors import InputError
from covercast.learners.adapters import AdapterOptions
from covercast.learners.prediction import Prediction, Predictions
from covercast.learners.protocol import Learner, Request


@dataclass(frozen=True)
class Chronos(Learner):
    """A pretrained Chronos-2 or Chronos-Bolt, which is never trained. It needs the `chronos` extra.

    Its median is the point forecast, and its quantiles shape the spread. Chronos-2 also reads known-future features.
    A saved model holds the name and the revision, and loads the weights when it first forecasts.

    Args:
        model: a name on the Hugging Face hub, such as `"amazon/chronos-bolt-small"`, or a folder.
        revision: the hub's branch, tag or commit. `fit` notes the commit that it stood for.
        name: the name of the forecast's column.
        context_length: the most periods of history to show it, up to the model's own limit.
        batch_size: how many series go through the model at once.
        device: where PyTorch runs it, such as `"cuda"`.
        freq: the data's frequency, for dates too sparse to show it. By default it is inferred.

    Examples:
        >>> from covercast import ConformalForecaster
        >>> from covercast.learners import Chronos
        >>> ConformalForecaster(Chronos("amazon/chronos-bolt-small"), horizon=14).learner.name
        'chronos'
    """

    model: str | os.PathLike[str] = "amazon/chronos-2"
    _: KW_ONLY
    revision: str | None = None
    name: str = "chronos"
    context_length: int = 2048
    batch_size: int = 64
    device: str = "cpu"
    freq: Any = None

    needs_training = False
    is_batched = True
    is_slow = True

    def pinned(self, options: AdapterOptions, *_: object) -> Self:
        """As it will be saved: the same weights from any folder, and after the hub has moved on."""
        options.check((), "Chronos")
        check_count(self.context_length, "context_length")
        check_count(self.batch_size, "batch_size")
        if os.path.isdir(self.model):
            return replace(self, model=os.path.abspath(self.model))
        return replace(self, revision=_commit(os.fspath(self.model), self.revision))

    def predict(self, request: Request) -> Predictions:
        pipeline = _pipeline(os.fspath(self.model), self.revision, self.device)
        sizes = np.minimum(request.history.sizes, min(self.context_length, pipeline.model_context_length))
        values = np.empty((len(request), len(pipeline.quantiles), request.horizon))
        # Series of a like length go together, so that little of a batch is padding.
        for rows in np.split(np.argsort(sizes, kind="stable"), range(self.batch_size, len(sizes), self.batch_size)):
            values[rows] = _forecast(pipeline, request.take(rows), sizes[rows])
        quantiles = dict(zip(pipeline.quantiles, np.sort(values, axis=1).swapaxes(0, 1), strict=True))
        return {self.name: Prediction(quantiles.pop(0.5), quantiles)}


def _forecast(pipeline: Any, request: Request, sizes: Ints) -> Floats:
    """(forecasts, quantiles, steps)."""
    import torch

    history, length = request.history, max(int(sizes.max()), 1)
    # The models add a small constant to each series' scale, so every series comes in units of its own size.
    context = history.targets(length)
    unit = np.fmax.reduce(np.abs(context), axis=1, keepdims=True, initial=0)
    unit[unit == 0] = 1
    context = (context / unit).astype(np.float32)
    if type(pipeline).__name__ == "ChronosBoltPipeline":
        return pipeline.predict(torch.from_numpy(context), request.horizon).cpu().numpy() * unit[..., None]
    past = history.panel.feature_numbers(history.series, history.last - length + 1, length)
    future = history.panel.planned_numbers(request.features, len(request), request.horizon)
    names = list(map(str, history.columns.dynamic))
    inputs = [
        {
            "target": context[row, -max(size, 1) :],
            "past_covariates": {name: each[row, -max(size, 1) :] for name, each in zip(names, past, strict=True)},
            "future_covariates": {name: each[row] for name, each in zip(names, future, strict=False)},
        }
        for row, size in enumerate(sizes)
    ]
    answers = pipeline.predict(inputs, request.horizon, batch_size=len(inputs) * (1 + len(names)))
    return torch.cat(answers).cpu().numpy() * unit[..., None]


def _library() -> Any:
    try:
        import chronos
    except ImportError as error:
        raise InputError(f"Chronos needs covercast's chronos extra, which is not installed: {error}.") from error
    return chronos


@cache
def _commit(model: str, revision: str | None) -> str:
    """The hub is asked once in a process, so that refits and simulations keep to the same weights."""
    _library()
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        file = hf_hub_download(model, "config.json", revision=revision)
    except Exception as error:
        # A night's orders need not wait for the hub.
        if isinstance(error, ValueError) or not isinstance(
            file := try_to_load_from_cache(model, "config.json", revision=revision), str
        ):
            raise InputError(f"{model!r} is neither a folder nor a model that the hub gives: {error}") from error
    # The hub's cache keeps each file in a folder named after its commit.
    return os.path.basename(os.path.dirname(file))


@cache
def _pipeline(model: str, revision: str | None, device: str) -> Any:
    chronos = _library()
    try:
        pipeline = chronos.BaseChronosPipeline.from_pretrained(model, revision=revision, device_map=device)
    except (OSError, ValueError) as error:
        raise InputError(f"{model!r} cannot be loaded as a Chronos model: {error}") from error
    if not isinstance(pipeline, chronos.Chronos2Pipeline | chronos.ChronosBoltPipeline):
        raise InputError(f"{model!r} is neither a Chronos-2 nor a Chronos-Bolt model. Call it from a function instead.")
    return pipeline
