"""SHAMISA and SLIDE: their batches and objectives, and the factories that build them from a Config."""
