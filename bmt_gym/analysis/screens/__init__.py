"""Screens: arms ranked against the controls that share their block."""
