- id: scout-guard
  name: scout-guard
  description: Finds prompt injection in the files of a commit.
  entry: scout-guard scan --quiet
  args: ["--"]  # A file's name may start with a dash.
  language: python
  # One process loads the models once, and spreads the files over the processors itself.
  require_serial: true
