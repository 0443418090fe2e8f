"""Equations 11 to 23 of Xia and Zhao, written out in NumPy as they stand, to test against."""

import numpy as np


class PaperSarsa:
    """An input x is (state, action). `l` holds the variances of equation 4."""

    def __init__(self, l, gamma, nu, noise, f0):  # noqa: E741
        self.l, self.gamma, self.nu, self.noise, self.f0 = np.asarray(l), gamma, nu, noise, f0
        self.x, self.mu, self.sigma, self.c = [], np.zeros(0), np.zeros((0, 0)), np.zeros((0, 0))

    def k(self, x, y):  # (4)
        return (x[1] == y[1]) * np.exp(-0.5 * np.sum(np.subtract(x[0], y[0]) ** 2 / self.l))

    def vector(self, x):
        return np.array([self.k(x, y) for y in self.x])

    def predict(self, x):  # (18)
        k, m = self.vector(x), self.c @ self.sigma @ self.c - self.c
        return self.f0 + k @ self.c @ (self.mu - self.f0), self.k(x, x) + k @ m @ k

    def learn(self, x, r, x1, terminal):
        """With no points yet, these reduce to (21) and (22). Returns whether x was admitted."""
        g, c, sigma = 0.0 if terminal else self.gamma, self.c, self.sigma
        k, m = self.vector(x), c @ sigma @ c - c
        dk = k - g * self.vector(x1)
        r_hat = (1 - g) * self.f0 + dk @ c @ (self.mu - self.f0)  # (17a)
        r_var = (
            self.k(x, x) + g**2 * self.k(x1, x1) - 2 * g * self.k(x, x1) + dk @ m @ dk + self.noise
        )  # (17b)
        h, mu = sigma @ c @ dk, self.mu
        delta2 = self.k(x, x) - k @ c @ k  # (23)
        if admitted := delta2 > self.nu:
            f_hat, f_var = self.predict(x)
            h = np.append(h, self.k(x, x) - g * self.k(x, x1) + dk @ m @ k)
            mu, cross, q = np.append(mu, f_hat), sigma @ c @ k, np.append(c @ k, -1)
            sigma = np.block([[sigma, cross[:, None]], [cross, f_var]])
            self.c = np.pad(c, (0, 1)) + np.outer(q, q) / delta2  # (19)
            self.x.append(x)
        self.mu = mu + (r - r_hat) / r_var * h  # (20b)
        self.sigma = sigma - np.outer(h, h) / r_var  # (20c)
        return admitted
