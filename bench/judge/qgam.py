"""R's qgam on the judge's samples. Its answers are kept on disk, since they take minutes."""

import hashlib
from pathlib import Path

import numpy as np

CACHE = Path.home() / ".cache" / "fastnp-judge"
SIZE = 20
# A second formula lets qgam's learning rate follow the spread, as its manual advises. Where that
# model fails or stalls, the rate is constant.
IN_R = """
loadNamespace("qgam")
d <- data.frame(x = x, y = y)
curve <- as.formula(sprintf("y ~ s(x, k = %d, bs = 'cr')", k))
fitted <- function(form) {
  capture.output(fit <- suppressWarnings(qgam::mqgam(form, d, levels)))
  lapply(levels, function(q) qgam::qdo(fit, q, predict, data.frame(x = t), se.fit = TRUE))
}
# A stall inside compiled code does not hear R's own time limit, so each fit is a process.
limited <- function(form) {
  job <- parallel::mcparallel(fitted(form))
  found <- parallel::mccollect(job, wait = FALSE, timeout = 10 + length(x) / 200)[[1]]
  if (is.null(found)) {
    tools::pskill(job$pid, tools::SIGKILL)
    suppressWarnings(parallel::mccollect(job))
  }
  found
}
found <- if (spread) limited(list(curve, ~ s(x, k = min(k, 10), bs = "cr")))
if (!is.list(found)) found <- limited(curve)
if (is.list(found)) found else stop("qgam failed or stalled")
"""


def qgam(r, x, y, levels, t, size=SIZE):
    """The curves at `t` and their errors, each (points, levels). NaN if R is absent or fails."""
    # The model of the spread stalls on y that is mostly zero, and takes many seasons for noise.
    spread = size == SIZE and np.mean(y == 0) < 0.25
    data = {"x": x, "y": y, "levels": levels, "t": t, "spread": spread}
    data["k"] = min(size, np.unique(x).size - 1)
    content = b"".join(np.asarray(value, float).tobytes() for value in data.values())
    file = CACHE / f"{hashlib.sha1(content).hexdigest()}.npy"
    answer = np.full((len(levels), 2, len(t)), np.nan)
    if file.exists():
        answer = np.load(file)
    elif r is not None:
        try:
            r.prepare(IN_R, data)()
            answer = r.answer().reshape(answer.shape)
        except RuntimeError as error:
            print(error)
        CACHE.mkdir(exist_ok=True)
        np.save(file, answer)
    return answer.transpose(1, 2, 0)
