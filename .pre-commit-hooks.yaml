- id: tensordoc-card
  name: Update the model card
  description: Keeps the tensordoc section of README.md in step with the models beside it.
  entry: tensordoc card
  args: [--readme, README.md]
  language: python
  additional_dependencies: [huggingface_hub>=0.36]
  always_run: true  # pre-commit matches no deleted file, and a deleted model changes the card too.
  pass_filenames: false
