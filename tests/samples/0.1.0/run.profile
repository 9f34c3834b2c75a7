stoker-profile	1
fact	length_ns	9377694
fact	lost_spans	0
fact	lost_sites	0
fact	cores	2
fact	io_tiles	0
fact	flops_per_s	226051164127
fact	bytes_per_s	36270787550
lane	caller 1
site	copy	0	StreamCopyMid	float32	3	7631	108	0	8535189	9080758	0	0	0
site	program	0	jit_program		3	303294	0	0	8641579	9099055	0	1792	72
site	pass	2			3	0	2	16	0	0	0	0	0
site	step	2	evaluate Qr	samples.py:151:11	3	377802	0	0	8642390	9063592	0	84	184
site	step	2	evaluate ProductOfElementaryHouseholderReflectors	samples.py:151:11	3	16797	0	0	8889711	9066627	0	84	220
site	step	2	loop 1x9 abs	samples.py:152:65	3	5242	0	0	8898354	9066827	9	72	592
site	step	2	evaluate sort	samples.py:152:65	3	18252	0	0	8901759	9071604	9	72	172
site	step	2	loop 1x1 copy	samples.py:152:11	3	1608	0	0	8909260	9071744	0	4	460
site	step	2	while	samples.py:152:11	3	6129	0	0	8910312	9072315	0	0	1804
span	1	0	8535189	6650
span	4	0	8642390	247091
span	5	0	8889711	8263
span	6	0	8898354	3355
span	7	0	8901759	7431
span	8	0	8909260	972
span	9	0	8910312	3565
span	2	0	8641579	272489
span	1	0	9048640	791
span	4	0	9058815	4777
span	5	0	9063692	2935
span	6	0	9066687	140
span	7	0	9066867	4737
span	8	0	9071644	100
span	9	0	9071794	521
span	2	0	9058595	13840
span	1	0	9080568	190
span	2	0	9082090	16965
end
