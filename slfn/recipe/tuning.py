from slfn.algorithms.adam import Adam
from dataclasses import replace


def regularised(settings, rows, targets):
    if isinstance(settings.algo, Adam):
        return replace(
            settings,
            algo=settings.algo.completed(rows.count, rows.examples.X.shape[1]),
            ridge=0.0 if settings.ridge == "auto" else settings.ridge,
        )
    return settings
