module example/lanemeter

go 1.24
