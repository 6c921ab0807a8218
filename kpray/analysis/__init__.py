"""Figures and tables of a sweep's pools, clusters and samples. Nothing in this package trains a model.

`selection` chooses the trials to analyze for each target, `data` collects their clusterings and samples, each module
in `figures` computes and plots one analysis, and `writing` saves it. `kpray.commands.analyze` connects these steps.
"""
