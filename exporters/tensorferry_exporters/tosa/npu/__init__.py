"""What --for adds: core ops in the forms that an NPU runs fast, and the refusal of what it cannot run."""
