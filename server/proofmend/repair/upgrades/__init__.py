"""Applies the replacement that an error names, such as `np.inf` for `np.Inf`, everywhere that it fits."""
