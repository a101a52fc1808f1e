"""Steer any behaviour: generate replies or score answers while a direction is added."""
