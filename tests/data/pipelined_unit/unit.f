-sv -y lib +libext+.sv
float_pkg.sv
q8mm_unit.sv
