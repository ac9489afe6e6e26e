"""The benchmark: tachygraph is timed beside baseline systems, called peers, and checked against the torch models.

`cli` parses the options, `runner` goes through the models, and `benchmark` starts a `worker` process for each system.
Whatever differs between tasks is in a `plugin`, one for each module of `tasks`.
"""
