"""The Python files of the `restore` stand-in's repository. They are copied into it, so they import nothing of ours."""
