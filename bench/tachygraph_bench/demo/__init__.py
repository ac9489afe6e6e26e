"""Training the five demo models: `python -m tachygraph_bench.demo DATA CHECKPOINTS`.

Each task's module has a `CARD`, `train(data, folder)`, which writes a checkpoint in the published layout, and
`score(model, data)`, which runs the exported bundle on the documents that `train` left out.
"""
