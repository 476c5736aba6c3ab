"""Draw the plot of forecasting.md from that page's own example: `python docs/make_forecast_plot.py`."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent

example = {}
exec(re.findall(r"```python\n(.*?)```", (DOCS / "forecasting.md").read_text("utf-8"), re.DOTALL)[0], example)
days, forecast = example["days"].day, example["forecast"]
future = days[-len(forecast) :]

figure, axes = plt.subplots(figsize=(8, 3.2), layout="constrained")
axes.plot(days, example["sales"], ".", markersize=2, color="0.45", label="observed")
axes.fill_between(future, example["lower"], example["upper"], alpha=0.3, linewidth=0, label="90% interval")
axes.plot(future, forecast, linewidth=0.8, label="forecast")
axes.axvline(future.iloc[0], color="black", linewidth=0.8, linestyle="--", label="end of the training rows")
axes.set_ylabel("sales")
axes.legend(loc="upper left", frameon=False, ncols=2)
figure.savefig(DOCS / "images/forecast.png", dpi=110)
