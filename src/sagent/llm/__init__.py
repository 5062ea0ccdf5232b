"""Language models behind one interface, `model.Model`. All use of the `openai` SDK lives in this package."""
