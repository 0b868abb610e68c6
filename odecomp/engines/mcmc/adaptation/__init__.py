"""Fitting a proposal to a target by adaptive importance sampling."""
