"""A bundle that is being calibrated, and the two sums that calibration is made of."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from mimawari.scoring.bundle import Array, Bundle


@dataclass(frozen=True)
class Draft(Bundle):
    """Built, with arrays that are still being filled in."""

    arrays: dict[str, Array]

    def weights(self, prefix: str) -> dict[str, Array]:
        return {name.removeprefix(prefix): array for name, array in self.arrays.items() if name.startswith(prefix)}


def exceeded_by(scores: Array, share: float) -> float:
    """The lowest threshold, in thousandths, that at most `share` of the scores reach."""
    return min(1.0, float(np.floor(np.quantile(scores.astype(float), 1 - share) * 1000) + 1) / 1000)


def fit_logistic(features: Array, labels: Array, weights: Array) -> Array:
    """Coefficients and then the intercept, for soft labels with gaps."""
    # A hundredth of a case each way, so that a kind with no example in a script still gets a fit.
    sides = np.nan_to_num(np.concatenate([labels * weights, (1 - labels) * weights])) + 0.01 / len(labels)
    fitted = LogisticRegression(C=30, solver="newton-cholesky")
    fitted.fit(np.concatenate([features, features]).astype(float), np.repeat([1, 0], len(labels)), sides)
    return np.append(fitted.coef_[0], fitted.intercept_).astype(np.float32)
