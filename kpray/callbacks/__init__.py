"""Observers of a sweep's run on the driver, such as the store writer and the progress bar.

To add one, subclass `kpray.callbacks.base.Callback` and pass it in the `callbacks` of `kpray.commands.run.run_sweep`.
"""
