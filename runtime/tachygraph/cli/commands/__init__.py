"""Every command starts by importing all of these modules, so each imports what is slow only when it runs."""
