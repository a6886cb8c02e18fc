"""`ace` against R's acepack on a million rows by ten columns, and its growth with the rows."""

import numpy as np
from harness import best_time, in_r, wang_murphy

import unbend

ACEPACK = """
library(acepack); x <- as.matrix(d[, 1:10]); invisible(ace(x[1:1000, ], d$y[1:1000]));
seconds <- system.time(found <- ace(x, d$y))[["elapsed"]];
cat(seconds, format(cor(found$ty, rowSums(found$tx))^2, digits = 10))
"""


def ours(n):
    x, _, z = wang_murphy(n)
    y = np.log(z)

    def work():
        shapes = unbend.ace(x, y)
        return shapes.r2, shapes.transform(x), shapes.response(y)

    seconds, (r2, *_) = best_time(work)
    return seconds, r2, x | {"y": y}


if __name__ == "__main__":
    seconds, r2, table = ours(1_000_000)
    peer_seconds, peer_r2 = in_r(ACEPACK, table)
    print(f"unbend   {seconds:7.3f} s   r2 {r2:.5f}")
    print(f"acepack  {peer_seconds:7.3f} s   r2 {peer_r2:.5f}   {peer_seconds / seconds:.0f}x")
    print(f"1 million rows take {seconds / ours(100_000)[0]:.1f} times as long as 100,000")
    print(f"10 million rows take {ours(10_000_000)[0] / seconds:.1f} times as long as 1 million")
