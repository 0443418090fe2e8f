"""Bayesian SARSA as a careful NumPy user would write it: the paper's form, vectorised, O(n²) a step."""

import numpy as np


class NumpySarsa:
    def __init__(self, actions, lengths, gamma, threshold, noise):
        self.actions, self.gamma, self.threshold, self.noise = actions, gamma, threshold, noise
        self.scale = 1 / (np.sqrt(2) * np.asarray(lengths))
        self.points, self.masks = np.zeros((0, len(lengths))), np.zeros((actions, 0))
        self.mu, self.alpha, self.sigma, self.c = np.zeros(0), np.zeros(0), np.zeros((0, 0)), np.zeros((0, 0))

    def _kernel(self, state):
        gaps = self.points - np.multiply(state, self.scale)
        return np.exp(-np.einsum("ij,ij->i", gaps, gaps))

    def step(self, state, action, reward, following, next_action, terminated):
        """Finds the greedy action at `following`, and learns with the given next action."""
        gamma, next_kernel = 0.0 if terminated else self.gamma, self._kernel(following)
        greedy = (self.masks @ (next_kernel * self.alpha)).argmax()
        k = self._kernel(state) * self.masks[action]
        dk = k - gamma * next_kernel * self.masks[next_action]
        gap = np.subtract(state, following) * self.scale
        cross = np.exp(-gap @ gap) if action == next_action else 0.0
        q, dq = self.c @ k, self.c @ dk
        h = self.sigma @ dq
        variance = 1 + gamma**2 - 2 * gamma * cross + dq @ h - dq @ dk + self.noise
        error, unexplained = reward - dq @ self.mu, 1 - k @ q
        if unexplained > self.threshold:
            column, edge = self.sigma @ q, np.append(q, -1)
            h = np.append(h, 1 - gamma * cross + q @ h - dq @ k)
            self.mu = np.append(self.mu, q @ self.mu)
            self.sigma = np.block([[self.sigma, column[:, None]], [column, unexplained + q @ column]])
            self.c = np.pad(self.c, (0, 1)) + np.outer(edge, edge) / unexplained
            self.points = np.vstack((self.points, np.multiply(state, self.scale)))
            self.masks = np.column_stack((self.masks, np.arange(self.actions) == action))
        self.mu += error / variance * h
        self.sigma -= np.outer(h, h / variance)
        self.alpha = self.c @ self.mu
        return greedy
