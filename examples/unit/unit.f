q8mm_unit.sv
