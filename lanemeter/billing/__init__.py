"""The month close: reconcile with the provider's bill, charge teams, export."""
