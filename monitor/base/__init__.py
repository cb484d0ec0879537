"""What every layer needs: errors, times, the value rules and the settings' base class."""
