- id: tensordoc-card
  name: Update the model card
  description: Keeps the tensordoc section of README.md in step with the models beside it.
  entry: tensordoc card
  args: [--readme, README.md]
  language: python
  additional_dependencies: [huggingface_hub>=2]
  files: (?i)(\.gguf|\.safetensors|\.json|README\.md)$
  pass_filenames: false
