"""Inspection of a fitted forest: its summary, its trees and the proximities of rows."""
