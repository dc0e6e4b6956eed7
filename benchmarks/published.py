"""Published NexCP, EnbPI and multi-step figures, reproduced through covercast's own engines."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from mlforecast import MLForecast
from scipy.signal import lfilter
from sklearn.linear_model import RidgeCV

from covercast import ACI, MSCP, PID, Calibrator, ConformalForecaster, EnbPI, NexCP, evaluate

SOLAR_FEATURES = ["DNI", "Dew Point", "Surface Albedo", "Wind Speed", "Relative Humidity", "Temperature", "Pressure"]


def least_squares(X, y, weights=1.0):
    root = np.sqrt(weights * np.ones(len(y)))
    return np.linalg.lstsq(X * root[:, None], y * root, rcond=None)[0]


def calibrator(method):
    return Calibrator(method, discrete=False, minimum=None)


def elec2(folder):
    """Split conformal on ELEC2: at each point, fit on the even rows so far and calibrate on the odd ones."""
    data = pd.read_parquet(folder / "elec2.parquet")
    X, y = data[["nswprice", "nswdemand", "vicprice", "vicdemand"]].to_numpy(), data["transfer"].to_numpy()
    rows = pd.DataFrame({"unique_id": 0, "ds": data.index, "cutoff": data.index - 1, "y": y})
    absolute = MSCP(scale=None, symmetric=True)
    variants = [
        ("CP+LS", absolute, 1.0, "0.8541 / 0.5676"),
        ("NexCP+LS", NexCP(absolute, 0.99), 1.0, "0.9055 / 0.6307"),
        ("NexCP+WLS", NexCP(absolute, 0.99), 0.99, "0.9088 / 0.5252"),
    ]
    for name, method, decay, reference in variants:
        intervals = []
        for n in range(100, len(y)):
            even = np.arange(0, n, 2)
            forecasts = rows.assign(m=X @ least_squares(X[even], y[even], decay ** (n - even)))
            model = calibrator(method).fit(forecasts[1:n:2], rows.drop(columns="cutoff")[:n])
            intervals.append(model.predict_interval(forecasts[n : n + 1], 90))
        yield "ELEC2", name, evaluate(pd.concat(intervals), rows).iloc[0], reference


def solar(folder):
    """EnbPI on Atlanta's solar radiation, with the 2021 paper's absolute errors and single-row resampling."""
    data = pd.read_parquet(folder / "solar_atlanta.parquet")
    df = data[SOLAR_FEATURES].assign(unique_id=0, ds=np.arange(len(data)), y=data["DHI"])
    learner = MLForecast({"m": RidgeCV(np.linspace(0.0001, 10, 10))}, freq=1)
    method = EnbPI(30, 1, narrowest=False, symmetric=True, scale=None)
    model = ConformalForecaster(learner, 1, method=method, n_windows=1751, discrete=False, minimum=None)
    references = {75: "0.7426 / 157.5", 80: "0.7944 / 179.7", 85: "0.8501 / 217.3", 90: "0.9041 / 291.7"}
    references[95] = "0.9544 / 398.2"
    scores = evaluate(model.fit(df[:1752], static_features=[]).replay(df[1752:], list(references)))
    for (level, reference), (_, row) in zip(references.items(), scores.iterrows(), strict=True):
        yield "Solar", f"EnbPI {level}%", row, reference


def ar2_frame(seed, length=5000, window=500):
    """Three-step forecasts of an AR(2) series by an AR(2) with a mean, refitted on a rolling window."""
    y = lfilter([1], [1, -0.8, 0.5], np.random.default_rng(seed).normal(size=length))
    X, rows = np.column_stack([np.ones(length), np.roll(y, 1), np.roll(y, 2)]), []
    for end in range(window, length - 3):
        recent = slice(end - window + 2, end)
        coefficients, path = least_squares(X[recent], y[recent]), list(y[end - 2 : end])
        for step in range(3):
            path.append(coefficients @ [1, path[-1], path[-2]])
            rows.append((0, end + step, end - 1, y[end + step], path[-1]))
    return pd.DataFrame(rows, columns=["unique_id", "ds", "cutoff", "y", "m"])


def ar2(seeds=4):
    """Wang and Hyndman's simulation, at 90% with a rolling calibration window of 500."""
    base = MSCP(scale=None, window=500)
    variants = [
        ("MSCP", base, ["0.902 / 3.35", "0.900 / 4.22", "0.899 / 4.24"]),
        ("MACP", ACI(base, 0.005, 90), ["0.8995 / 4.04", "0.8989 / 5.08", "0.8994 / 5.16"]),
        ("AcMCP", PID(base, 0.1, level=90), ["0.9000 / 3.55", "0.8994 / 4.68", "0.9002 / 4.68"]),
    ]
    frames = [ar2_frame(seed) for seed in range(seeds)]
    for name, method, references in variants:
        issued = [calibrator(method).fit(frame).backtest_intervals(90, last=4000) for frame in frames]
        rows = pd.concat(issued, ignore_index=True)
        low, high = rows["m-lo-90"], rows["m-hi-90"]
        rows = rows.assign(coverage=rows["y"].between(low, high), width=(high - low).replace(np.inf, np.nan))
        for (step, part), reference in zip(rows.groupby(rows["ds"] - rows["cutoff"]), references, strict=True):
            note = f" ({n} infinite, left out of the width)" if (n := part["width"].isna().sum()) else ""
            yield "AR(2)", f"{name}, step {step}{note}", part[["coverage", "width"]].mean(), reference


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder of elec2.parquet and solar_atlanta.parquet")
    folder = parser.parse_args().data
    warnings.simplefilter("ignore")
    print("| Data | Method | Reference | covercast |\n|---|---|---|---|")
    for study in (ar2(), solar(folder), elec2(folder)):
        for data, name, scores, reference in study:
            print(f"| {data} | {name} | {reference} | {scores['coverage']:.4f} / {scores['width']:.4g} |", flush=True)


if __name__ == "__main__":
    main()
